from forelight.cli import main

main()
