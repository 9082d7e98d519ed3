from stegkey_edge.cli.main import main

main()
