def balance(obs):
    return int(obs[2] + 0.2 * obs[3] > 0)
