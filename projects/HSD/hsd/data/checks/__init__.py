"""What every data set goes through after it is read: repairs, reports, and a split that tells the truth."""
