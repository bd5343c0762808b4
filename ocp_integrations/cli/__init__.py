"""The `ocp` command."""

import gc


def main() -> None:
    gc.set_threshold(500_000)  # reports make many objects and few cycles, so looking for those seldom pays
    from ocp_integrations.cli.app import app

    app(prog_name="ocp")
