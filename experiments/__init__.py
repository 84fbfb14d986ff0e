"""Many runs together: suites, tuning and reports. The modules here find and pool runs."""
