from graphrec.cli.app import main

main()
