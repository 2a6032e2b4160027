"""Games of one or two players, from OpenSpiel and PettingZoo, as Gymnasium environments."""
