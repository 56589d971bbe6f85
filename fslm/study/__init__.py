"""The config, the plan, and the stages that the rules call."""
