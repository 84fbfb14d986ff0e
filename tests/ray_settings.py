"""What every test starts Ray with. Without these, it contacts outside hosts."""

# Unless it finds this file at home, Ray asks the cloud providers' metadata addresses where it runs.
HOME_FILE, HOME_FILE_TEXT = "ray_bootstrap_config.yaml", "provider: {type: local}"
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # Without this, Ray reports that reports are off.
    "RAY_worker_niceness": "0",  # Or other tests starve its workers.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # It takes the address it is given, or the loopback.
    "RAY_health_check_period_ms": "300",  # A dead worker is missed sooner.
}
