"""The Slack interface: receives Slack's events and posts Operator's replies."""
