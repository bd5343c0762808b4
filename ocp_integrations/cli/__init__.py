"""The `ocp` command."""


def main() -> None:
    from ocp_integrations.cli.app import app

    app(prog_name="ocp")
