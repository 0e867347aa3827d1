from benchmarks.races import boosting, linear, neighbours, trees

RACES = {race.name: race for family in (boosting, trees, neighbours, linear) for race in family.RACES}
