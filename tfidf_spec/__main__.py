import sys

from tfidf_spec.commands.cli import main

sys.exit(main())
