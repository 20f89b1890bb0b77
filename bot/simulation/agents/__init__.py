"""The implementations of the Agent protocol: the built-in agent, an HTTP agent and the real Fin."""
