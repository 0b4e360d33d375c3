# Kayastha et al. (2023): the five Great Lakes for 1979-2020, from CFSR, trained on GLSEA.
# Run `glst fetch` on a machine with a network first: see docs/archives.md for the sizes.
# As in the paper, validation samples are drawn at random from the training years, so their score flatters.
mesh: great-lakes
forcing: cfsr
target: glsea
model: {name: kayastha2023, validation: random, epochs: 500}
train: 1995/2020
reconstruct: 1979/2020
grid: 1km
validate: {oisst: oisst, buoys: ndbc}
