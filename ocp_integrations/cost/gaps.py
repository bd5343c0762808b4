"""Why spend is missing from a total, where the reason is more than a reply that had no usage."""

from typing import Literal

Gap = Literal[
    "background",
    "batch",
    "cache_storage",
    "child_process",
    "job",
    "possible_repeat",
    "remote_agent",
    "unknown_format",
]

# For a warning and for a limit's error: what happened, and what the user can do.
EXPLANATIONS: dict[Gap, str] = {
    "background": "a background response was not seen to finish. Poll it to its end inside the run.",
    "batch": "a batch was submitted, and is billed later. Give each line of its results to run.usage().",
    "cache_storage": "a context cache was made, which is billed for as long as it is kept.",
    "child_process": (
        "a child process sent a model request while the run was open. To record it, open a block in the "
        "child, or give its response to run.usage()."
    ),
    "job": (
        "a job, such as a video or a fine-tuning, is billed later. Give its price with "
        "run.usage(model, usd=)."
    ),
    "possible_repeat": (
        "run.usage() was given what looks like a request that was already metered, so that was not added. "
        "If it is that request, delete the call. If it is another, give it usd= too."
    ),
    "remote_agent": "a remote agent was called, and its reply does not show what it spent.",
    "unknown_format": (
        "a model's reply was in a format whose usage cannot be read. Give its counts or its price to "
        "run.usage()."
    ),
}
