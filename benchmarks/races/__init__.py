from benchmarks.races import boosting

RACES = {race.name: race for family in (boosting,) for race in family.RACES}
