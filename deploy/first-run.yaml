# A small first run on the real archives: Lake Ontario, from CFSR, trained on GLSEA.
mesh: great-lakes
lakes: [ontario]
forcing: cfsr
target: glsea
train: 2015/2018
test: 2019
reconstruct: 2017/2019
