"""The data of a job, with the env that trains on it. No job asks which kind it has."""
