"""The agent that runs at a site."""
