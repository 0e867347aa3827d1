from benchmarks.races import boosting, clustering, linear, neighbours, trees

RACES = {race.name: race for family in (boosting, trees, neighbours, linear, clustering) for race in family.RACES}
