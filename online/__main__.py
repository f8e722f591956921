from online.cli import main

main()
