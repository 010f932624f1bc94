from dabench.orchestrator.cli.main import main

main()
