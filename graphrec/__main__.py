from graphrec.cli.app import run

run()
