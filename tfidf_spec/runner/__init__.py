"""Execute cases on a target, accumulate their outcomes, and decide the verdict."""
