"""What `kge train` and `tagger train` share: searching for settings, and training several seeds.

Start with `plan.py`. Each field takes part through the protocol in `task.py`.
"""
