"""A cheap first judgement that thins out, centres and rejoins the over-traced vessels."""
