from bvm_pymc.cli import main

raise SystemExit(main())
