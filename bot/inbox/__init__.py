"""Handles requests from Intercom: webhooks, the Inbox sidebar app and Fin Agent API events."""
