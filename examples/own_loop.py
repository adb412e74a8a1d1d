"""PPO in one file with plain torch, in the manner of CleanRL, on the vector env."""

import torch
from torch import nn

import tapewise as tw
from tapewise.rl_env import FloxVectorEnv, make_bundle

ENVS, HORIZON, UPDATES, DISCOUNT, CLIP = 256, 16, 40, 0.9, 0.2

envs = FloxVectorEnv.from_venue_stack(
    tw.VenueStack.binance_um_futures(1, 10_000.0),
    num_envs=ENVS,
    tape=tw.synthesize(trades=100_000, seed=1, signal=1.0),
    action_mode="discrete",
    qty=0.02,
    tick_size=0.1,
    lot_size=0.001,
    features="stationary",
    n_open_slots=0,
    decision_interval="2s",
    episode_steps=256,
)
torch.manual_seed(0)
torch.set_num_threads(1)
[width] = envs.single_observation_space.shape
actor, critic = (nn.Sequential(nn.Linear(width, 64), nn.Tanh(), nn.Linear(64, size)) for size in (3, 1))
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=3e-3)


def choices(observations):
    return torch.distributions.Categorical(logits=actor(observations))


@torch.no_grad()
def collect(observation):
    """A batch of experience, and the observation to go on from."""
    seen, taken, outcomes = [], [], []
    for _ in range(HORIZON):
        seen.append(observation)
        taken.append(choices(observation).sample())
        following, reward, terminated, truncated, _ = envs.step(taken[-1].numpy())
        outcomes.append((torch.tensor(reward, dtype=torch.float32), torch.tensor(terminated | truncated)))
        observation = torch.tensor(following)
    returns = [critic(observation)[:, 0]]
    for reward, has_ended in reversed(outcomes):
        returns.insert(0, reward + DISCOUNT * returns[0] * ~has_ended)
    return torch.cat(seen), torch.cat(taken), torch.cat(returns[:-1]), observation


observation = torch.tensor(envs.reset(seed=0)[0])
for _ in range(UPDATES):
    seen, taken, returns, observation = collect(observation)
    with torch.no_grad():
        old_log_chances, advantages = choices(seen).log_prob(taken), returns - critic(seen)[:, 0]
        advantages = (advantages - advantages.mean()) / advantages.std()
    for _ in range(4):
        ratios = (choices(seen).log_prob(taken) - old_log_chances).exp()
        gain = torch.minimum(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages).mean()
        optimizer.zero_grad()
        ((critic(seen)[:, 0] - returns).square().mean() - gain).backward()
        optimizer.step()

make_bundle(actor, envs).save("own_loop.bundle")
print("wrote own_loop.bundle")
