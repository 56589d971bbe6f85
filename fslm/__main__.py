from fslm.cli.main import main

main()
