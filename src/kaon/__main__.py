from kaon.cli.main import main

main()
