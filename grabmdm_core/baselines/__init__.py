"""The baseline methods that GRAB-MDM is compared with. `registry` lists them by name."""
