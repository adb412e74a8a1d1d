from tapewise.cli import main

main()
