# @package _global_
defaults:
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none
  - _self_

hydra:
  job:
    chdir: false
    name: pathomics
  help:
    template: |
      Settings and their defaults, changed with key=value or group.key=value:

      $CONFIG
      Add -m to sweep over comma-separated values.
