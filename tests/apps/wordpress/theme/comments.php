<?php

wp_list_comments();
