from benchmarks.races import boosting, neighbours, trees

RACES = {race.name: race for family in (boosting, trees, neighbours) for race in family.RACES}
