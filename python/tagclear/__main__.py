from tagclear.cli import main

main()
