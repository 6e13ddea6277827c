"""From a request and a target to a plan, or to the reason why there is none."""
