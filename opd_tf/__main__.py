"""`python -m opd_tf` is the `opd-tf` command."""

from opd_tf.cli.main import main

raise SystemExit(main())
