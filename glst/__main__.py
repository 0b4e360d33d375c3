from glst.cli import main

main()
