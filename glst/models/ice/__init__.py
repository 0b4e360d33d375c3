"""Ice cover from the air's temperature. It is fitted after any model of the water's temperature."""
