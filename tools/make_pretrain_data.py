"""Upstream's builder command: `python tools/make_pretrain_data.py SRC TGT --vocab FILE`."""

from ernie_pt.cli.main import run_command

if __name__ == "__main__":
    run_command("make_pretrain_data")
