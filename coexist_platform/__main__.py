from coexist_platform.cli.main import main

main()
