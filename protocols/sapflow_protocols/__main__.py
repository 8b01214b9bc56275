"""`python -m sapflow_protocols` is the `sapflow` command."""

from sapflow_protocols.cli.main import main

if __name__ == "__main__":
    main()
