site_name: fslm
strict: true
use_directory_urls: false # so that site/index.html also opens without a server

theme:
  name: readthedocs
  highlightjs: false # it would be loaded from the internet
  navigation_depth: 3
extra_css: [site.css]
markdown_extensions:
  - toc: {permalink: true}
plugins: [search]

# With `strict`, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Home: index.md
      - tutorial.md
  - How-to:
      - how-to/run-a-study.md
      - how-to/compare-networks.md
      - how-to/own-network.md
      - how-to/atlas.md
      - how-to/huggingface.md
      - how-to/pretrained.md
      - how-to/own-language.md
      - how-to/learn-an-automaton.md
      - how-to/longer-strings.md
      - how-to/shifted-tests.md
      - how-to/recognition.md
      - how-to/word-problems.md
      - how-to/in-context.md
      - how-to/transfer.md
      - how-to/look-inside.md
      - how-to/time-and-size.md
      - how-to/cluster.md
      - how-to/snakemake.md
      - how-to/move-a-study.md
      - how-to/spectral-learning.md
      - how-to/upgrade.md
  - Reference:
      - reference/config.md
      - reference/commands.md
      - reference/python.md
      - reference/studies.md
      - reference/objectives.md
      - reference/pretrained.md
      - reference/languages.md
      - reference/in-context.md
      - reference/networks.md
      - reference/plug-ins.md
      - reference/automaton-learners.md
      - reference/spectral.md
      - reference/formats.md
      - reference/results.md
      - reference/limits.md
  - Background:
      - method.md
      - glossary.md
      - Calibration: calibration/README.md
      - Atlas: atlas/README.md
      - The atlas in detail: atlas/appendix.md
      - C-RASP: crasp/README.md
      - Random automata: atlas/random-automata.md
      - Replication: replication/README.md
      - The plan: plan.md
      - performance.md
      - architecture.md
