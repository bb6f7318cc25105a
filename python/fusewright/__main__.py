"""`python -m fusewright` is the command."""

from fusewright_command import main

if __name__ == "__main__":
    main()
