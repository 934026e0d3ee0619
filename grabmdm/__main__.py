"""Entry point of `python -m grabmdm`."""

from grabmdm.cli import main

if __name__ == "__main__":
    main()
