"""Operator, the chat assistant: turns a message or a button click into replies, independently of the interface."""
