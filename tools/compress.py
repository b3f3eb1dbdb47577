"""`ernie-pt compress` as a script, for `python -m paddle.distributed.launch`."""

from ernie_pt.cli.main import run_command

if __name__ == "__main__":
    run_command("compress")
