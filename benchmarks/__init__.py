"""fb beside its peers. Absolute figures drift, so each subject reports ratios from one run."""
