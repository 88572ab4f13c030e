from archive_restore.cli import main

main()
