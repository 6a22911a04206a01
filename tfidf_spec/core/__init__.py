"""The data that all packages share: options, formulas, rules, cases, results and the config."""
