"""The encoder, its losses, the learners, bundles and the agent."""
