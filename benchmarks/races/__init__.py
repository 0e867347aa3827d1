from benchmarks.races import boosting, trees

RACES = {race.name: race for family in (boosting, trees) for race in family.RACES}
